"""Models that read passages of text: LSTMs and pretrained encoders. The language models build on this too."""
