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
        contents: 01_ground/*.ipynb
      - section: Blocks
        contents: 02_blocks/*.ipynb
      - section: Components
        contents: 03_components/*.ipynb
      - section: Windows
        contents: 04_windows/*.ipynb
      - section: Streaming
        contents: 05_streaming/*.ipynb
      - section: The bundled model
        contents: 06_tiny/*.ipynb
      - section: Training
        contents: 07_training/*.ipynb
      - section: Published checkpoints
        contents: 08_published/*.ipynb
      - section: Qwen3-TTS
        contents: 09_qwen3/*.ipynb
      - section: Fish Speech
        contents: 10_fish/*.ipynb
      - section: MiniCPM-o
        contents: 11_minicpmo/*.ipynb
      - section: Using and measuring
        contents: 12_front/*.ipynb

metadata-files: [nbdev.yml]
