-- The first page is also the README, so its paths start at the repository's root. The site's root is one level down.
local function within_site(path)
  return quarto.doc.is_format("html") and path:gsub("^nbs/", "") or path
end

function Link(link)
  link.target = within_site(link.target)
  return link
end

function Image(image)
  image.src = within_site(image.src)
  return image
end
