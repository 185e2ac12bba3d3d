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
      - section: To close
        contents: 19_closing/*.ipynb

metadata-files: [nbdev.yml]
