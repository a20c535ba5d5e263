"""Check labels against their images, and repair what is unambiguous."""
