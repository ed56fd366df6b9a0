"""Maximum likelihood continuity mapping (Hogden and Scovel, 1998)."""
