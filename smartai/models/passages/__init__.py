"""Methods that read passages of text, where the others read named tokens."""
