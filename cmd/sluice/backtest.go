package main

import "github.com/urfave/cli/v2"

func backtestCommands(*screen) []*cli.Command { return nil }
