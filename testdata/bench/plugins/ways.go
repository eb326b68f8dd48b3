package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/sluice-rules/sluice/abi"
	"github.com/sluice-rules/sluice/host"
)

// hostedWay calls the plugin from a rule.
func hostedWay(ctx context.Context, project string, s *sample) (way, func()) {
	path := filepath.Join(project, "bench.yaml")
	text := fmt.Sprintf("plugins: {p: {path: plugin.wasm}}\nrules: [{id: r, conditions: {sql: p.%s(v)}}]\n", s.function)
	check(os.WriteFile(path, []byte(text), 0o600))
	rules := must(host.LoadContext(ctx, path, host.Options{}))
	shard := rules.NewShard()
	schema := arrow.NewSchema([]arrow.Field{{Name: "v", Type: s.column.DataType()}}, nil)
	batch := array.NewRecordBatch(schema, []arrow.Array{s.column}, rows)
	return func() (trues int, inside time.Duration) {
			result := must(shard.Evaluate(ctx, batch))
			for _, word := range result.Matches(0) {
				trues += bits.OnesCount64(word)
			}
			return trues, result.PluginTime(0)
		}, func() {
			shard.Close()
			rules.Close()
		}
}

// unmeteredWay speaks the plugin ABI to the module as it was built.
func unmeteredWay(ctx context.Context, path string, s *sample) (way, func()) {
	wasm := must(os.ReadFile(path))
	info := must(host.InspectPlugin(ctx, wasm, host.PluginOptions{}))
	function := slices.IndexFunc(info.Functions, func(f abi.Function) bool { return f.Name == s.function })
	runtime := wazero.NewRuntime(ctx)
	wasi_snapshot_preview1.MustInstantiate(ctx, runtime)
	must(runtime.NewHostModuleBuilder("sluice").
		NewFunctionBuilder().WithFunc(func(_, _, _ uint32) {}).Export("log").
		NewFunctionBuilder().WithFunc(func(_, _ uint32) {}).Export("fail").Instantiate(ctx))
	module := must(runtime.InstantiateWithConfig(ctx, wasm, wazero.NewModuleConfig().WithStartFunctions("_initialize")))
	// The window has five slots: descriptors, the result's validity and values, and the argument's offsets and values.
	const slot = 256 << 10
	window := must(module.ExportedFunction("sluice_window").Call(ctx, 5*slot+64))
	at := func(i uint32) uint32 { return (uint32(window[0])+63)&^63 + i*slot }
	buffers := s.column.Data().Buffers()
	offsets, offsetsAt, values := []byte(nil), uint32(0), buffers[len(buffers)-1].Bytes()
	if len(buffers) == 3 {
		offsets, offsetsAt = buffers[1].Bytes(), at(3)
	}
	descriptors := must(binary.Append(nil, binary.LittleEndian, []uint32{0, offsetsAt, at(4), rows, at(1), 0, at(2), rows}))
	memory, call := module.Memory(), module.ExportedFunction("sluice_call")
	zeros := make([]byte, (rows+63)/64*8)
	ones := slices.Repeat([]byte{0xff}, len(zeros))
	return func() (trues int, _ time.Duration) {
		for i, data := range [...][]byte{descriptors, ones, zeros, offsets, values} {
			memory.Write(at(uint32(i)), data)
		}
		status := must(call.Call(ctx, uint64(function), rows, uint64(at(0)), uint64(at(0)+16)))
		if status[0] != 0 {
			log.Fatal("the unmetered call failed")
		}
		answers, _ := memory.Read(at(2), rows/8)
		for _, b := range answers {
			trues += bits.OnesCount8(b)
		}
		return trues, 0
	}, func() { runtime.Close(ctx) }
}

func loadExtism(ctx context.Context, dir string) *extism.Plugin {
	path := filepath.Join(dir, "extism.wasm")
	execute(ctx, "clang", "--target=wasm32", "-O2", "-nostdlib", "-Wl,--no-entry", "-o", path, "plugins/extism/predicates.c")
	return must(extism.NewPlugin(ctx, extism.Manifest{Wasm: []extism.Wasm{extism.WasmFile{Path: path}}}, extism.PluginConfig{}, nil))
}

func extismWay(plugin *extism.Plugin, s *sample) way {
	return func() (trues int, _ time.Duration) {
		for row := range rows {
			_, answer, err := plugin.Call(s.function, s.record(row))
			check(err)
			trues += int(answer[0])
		}
		return trues, 0
	}
}
