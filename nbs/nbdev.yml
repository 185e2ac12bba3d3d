project:
  output-dir: _docs

website:
  title: "ttsbook"
  site-url: "/"
  description: "The book of streaming text-to-speech that is also the engine"
  repo-branch: main
  repo-url: ""

format-links:
  - html
  - format: commonmark
    text: Markdown
