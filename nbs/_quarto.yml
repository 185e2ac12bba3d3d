project:
  type: website

format:
  html:
    theme:
      light: [cosmo, site.scss]
      dark: [darkly, site.scss]
    respect-user-color-scheme: true
    toc: true
    code-overflow: scroll
    grid:
      sidebar-width: 230px
      body-width: 1000px
      margin-width: 150px
      gutter-width: 1em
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
      - text: "---"
      - book/01-speech-language-model.ipynb
      - book/02-spectrograms.ipynb
      - book/03-source-filter.ipynb
      - book/04-vocoders.ipynb
      - book/05-codecs.ipynb
      - book/06-dual-ar.ipynb
      - book/07-sampling.ipynb
      - book/08-training.ipynb
      - book/09-streaming-decoder.ipynb
      - book/10-kv-cache.ipynb
      - book/11-rope.ipynb
      - book/12-flow-matching.ipynb
      - book/13-five-systems.ipynb
      - book/14-speed.ipynb
      - book/15-conversation.ipynb
      - text: "---"
      - section: Guides
        contents: guides/*.ipynb
      - section: Models
        contents:
          - models/index.ipynb
          - models/registry.ipynb
          - section: tiny
            contents: models/tiny/*.ipynb
          - section: mini
            contents: models/mini/*.ipynb
          - section: Qwen3-TTS
            contents: models/qwen3/*.ipynb
          - section: Fish Speech
            contents: models/fish/*.ipynb
          - section: CosyVoice
            contents: models/cosyvoice/*.ipynb
          - section: VoxCPM
            contents: models/voxcpm/*.ipynb
          - section: MiniCPM-o
            contents: models/minicpmo/*.ipynb
      - section: Reference
        contents: reference/*.ipynb
      - section: Internals
        contents:
          - internals/index.ipynb
          - section: Top-level modules
            contents:
              - internals/api.ipynb
              - internals/speech.ipynb
              - internals/voice.ipynb
              - internals/dual_ar.ipynb
              - internals/sampling.ipynb
              - internals/processors.ipynb
              - internals/transformer.ipynb
              - internals/cache.ipynb
              - internals/rope.ipynb
              - internals/codec.ipynb
              - internals/stages.ipynb
              - internals/pipeline.ipynb
              - internals/checks.ipynb
          - section: engine
            contents: internals/engine/*.ipynb
          - section: speed
            contents: internals/speed/*.ipynb
          - section: speed/kernels
            contents: internals/speed/kernels/*.ipynb
          - section: server
            contents: internals/server/*.ipynb
          - section: window
            contents: internals/window/*.ipynb
          - section: streaming
            contents: internals/streaming/*.ipynb
          - section: vocoder
            contents: internals/vocoder/*.ipynb
          - section: decoders
            contents: internals/decoders/*.ipynb
          - section: audio
            contents: internals/audio/*.ipynb
          - section: text
            contents: internals/text/*.ipynb
          - section: runtime
            contents: internals/runtime/*.ipynb
          - section: loading
            contents: internals/loading/*.ipynb
          - section: cli
            contents: internals/cli/*.ipynb
          - section: ui
            contents: internals/ui/*.ipynb
          - section: narration
            contents: internals/narration/*.ipynb
          - section: evaluation
            contents: internals/evaluation/*.ipynb
          - section: train
            contents: internals/train/*.ipynb
          - section: testing
            contents: internals/testing/*.ipynb

metadata-files: [nbdev.yml]
