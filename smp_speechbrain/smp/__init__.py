"""Statistical matching pursuit (Wang, Lee and Juang, 1996)."""
