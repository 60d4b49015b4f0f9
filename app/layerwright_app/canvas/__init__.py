"""The network editor: canvas, palette and inspector."""
