package main

import "github.com/urfave/cli/v2"

func serveCommands(*screen) []*cli.Command { return nil }
