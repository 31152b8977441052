"""The two ways in which `spell` changes words: Chinese scripts and the user's rules."""
