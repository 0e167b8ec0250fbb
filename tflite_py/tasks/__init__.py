"""Work with finished geometry. Operators lower to tasks, passes rewrite them, and each becomes kernel calls."""
