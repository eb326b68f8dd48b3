package main

import "github.com/urfave/cli/v2"

func remoteCommands(*screen) []*cli.Command { return nil }
