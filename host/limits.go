package host

// Limits bound what a rule file may ask for, when its author is not trusted. A zero
// is no limit. A file that asks for more does not load, and a default that is
// higher is lowered to fit.
type Limits struct {
	// PluginMemory is shared by the plugins of all rule sets that are loaded with it.
	PluginMemory *Budget
	// FuelPerRow and FuelPerByte bound those limits of each plugin.
	FuelPerRow, FuelPerByte int64
	// Rules bounds the enabled rules, and LookupEntries the entries of all lookups together.
	Rules, LookupEntries int64
}
