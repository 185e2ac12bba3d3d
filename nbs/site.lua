-- The first page is also the README, so its paths start at the repository's root. The site's root is one level down.
local function within_site(path)
  return quarto.doc.is_format("html") and path:gsub("^nbs/", "") or path
end

function Link(link)
  -- nbdev links each definition to its source, which leads nowhere until the repository has an address.
  if link.target:match("^[./]*blob/") then return {} end
  link.target = within_site(link.target)
  return link
end

function Image(image)
  image.src = within_site(image.src)
  return image
end

-- Quarto gives any page with HTML output two scripts from a CDN. Ours need neither, and must work with no network.
function Meta(meta)
  meta["header-includes"] = meta["header-includes"] and meta["header-includes"]:filter(function(include)
    local outside = false
    pandoc.Blocks(include):walk({ RawBlock = function(raw) outside = outside or raw.text:find("require%.min%.js") end })
    return not outside
  end)
  return meta
end
