"""Memorisation in language models: what a model that was trained on people's texts gives away about them.

This is about training, where the rest of Shredder is about split inference. It follows Mireshghallah et al., "Privacy
Regularization: Joint Privacy-Utility Optimization in Text Generation Models". Read `experiment.py` first.
"""
