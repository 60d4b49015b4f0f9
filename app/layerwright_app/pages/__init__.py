"""The pages of the window. Each redraws from the document's signals."""
