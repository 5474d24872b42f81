"""Which networks to try on tables and on images, and how the data reaches them."""
