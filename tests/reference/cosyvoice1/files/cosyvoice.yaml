llm:
  llm:
    attention_heads: 16
    input_layer: linear_legacy
    input_size: 1024
    linear_units: 4096
    num_blocks: 2
    output_size: 1024
    pos_enc_layer_type: rel_pos_espnet
    selfattention_layer_type: rel_selfattn
    static_chunk_size: 1
  llm_input_size: 1024
  llm_output_size: 1024
  speech_token_size: 4096
  spk_embed_dim: 192
  text_encoder:
    attention_heads: 16
    input_layer: linear
    input_size: 512
    linear_units: 4096
    macaron_style: false
    num_blocks: 2
    output_size: 1024
    pos_enc_layer_type: rel_pos_espnet
    selfattention_layer_type: rel_selfattn
    static_chunk_size: 1
    use_cnn_module: false
  text_encoder_input_size: 512
  text_token_size: 51866
