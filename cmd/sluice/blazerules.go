package main

// The flags of this file do nothing. They let BlazeRules' scripts and config files run unchanged.

// blazeRulesFlags are taken by every command that reads a config file.
type blazeRulesFlags struct {
	Mmap bool `flag:"mmap" is:"hidden"`
}

// blazeRulesRunFlags are taken by the commands that run rules on many events.
type blazeRulesRunFlags struct {
	OutputDetail string `flag:"output-detail" key:"engine.output_detail" enum:"counts,codes,decisions,bitmasks" help:"accepted for BlazeRules' sake; the {LEVEL} (%s) changes nothing"`
}

// blazeRulesKafkaFlags are taken by stream kafka.
type blazeRulesKafkaFlags struct {
	blazeRulesRunFlags
	PartitionAffine bool `flag:"partition-affine" help:"accepted for BlazeRules' sake; each partition always keeps its order"`
}
