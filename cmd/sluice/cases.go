package main

import "github.com/urfave/cli/v2"

func caseCommands(*screen) []*cli.Command { return nil }
