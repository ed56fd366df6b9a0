"""The terms whose sum is the score of a `GMMBackEnd`, one in each file."""
