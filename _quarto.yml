project:
  type: website

format:
  html:
    theme:
      light: [cosmo, site.scss]
      dark: [darkly, site.scss]
    respect-user-color-scheme: true
    toc: true
    code-overflow: wrap
    grid:
      body-width: 1000px
    html-math-method: mathml

filters: [site.lua]

website:
  page-navigation: true
  bread-crumbs: false
  favicon: images/icon.svg
  navbar:
    search: true
  sidebar:
    style: floating
    collapse-level: 1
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
      - section: Running them
        contents: 09_running/*.ipynb
      - section: Qwen3-TTS
        contents: 10_qwen3/*.ipynb
      - section: Fish Speech
        contents: 11_fish/*.ipynb
      - section: Flow matching
        contents: 12_flow/*.ipynb
      - section: CosyVoice
        contents: 13_cosyvoice/*.ipynb
      - section: VoxCPM
        contents: 14_voxcpm/*.ipynb
      - section: MiniCPM-o
        contents: 15_minicpmo/*.ipynb
      - section: Two stages
        contents: 16_stages/*.ipynb
      - section: Speed
        contents: 17_speed/*.ipynb
      - section: Using and measuring
        contents: 18_front/*.ipynb
      - section: Hearing
        contents: 19_hearing/*.ipynb
      - section: Seeing
        contents: 20_seeing/*.ipynb
      - section: Real inputs
        contents: 21_inputs/*.ipynb
      - section: Narration
        contents: 22_narration/*.ipynb
      - section: To close
        contents: 23_closing/*.ipynb

metadata-files: [nbdev.yml]
