project:
  type: website

format:
  html:
    theme: cosmo
    toc: true
    html-math-method: mathml

website:
  navbar:
    search: true
  sidebar:
    style: floating
    contents:
      - index.ipynb
      - section: Ground
        contents: 1_ground/*.ipynb
      - section: Blocks
        contents: 2_blocks/*.ipynb
      - section: Components
        contents: 3_components/*.ipynb
      - section: Windows
        contents: 4_windows/*.ipynb
      - section: Streaming
        contents: 5_streaming/*.ipynb
      - section: The bundled model
        contents: 6_tiny/*.ipynb
      - section: Training
        contents: 7_training/*.ipynb
      - section: The published models
        contents: 8_families/*.ipynb
      - section: Using and measuring
        contents: 9_front/*.ipynb

metadata-files: [nbdev.yml]
