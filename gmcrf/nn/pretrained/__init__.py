"""Hugging Face encoders as features, frozen or fine-tuned."""
