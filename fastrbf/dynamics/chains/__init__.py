"""Linear dynamics, alone or in series with static maps: their search and their fit."""
