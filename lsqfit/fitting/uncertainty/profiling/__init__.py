"""Find how far each quantity can go before the sum of squares rises too much."""
