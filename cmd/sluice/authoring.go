package main

import "github.com/urfave/cli/v2"

func authoringCommands(*screen) []*cli.Command { return nil }
