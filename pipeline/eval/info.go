package eval

import (
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// Version is the version of Sluice.
const Version = "0.1.0"

// Info says what this build can do on this machine. Its JSON is the output of
// "sluice info".
type Info struct {
	Version               string `json:"version"`
	RuleYAMLCompatibility string `json:"rule_yaml_compatibility"`
	SIMDBackend           string `json:"simd_backend"`
	// CPUFeatures holds name=value pairs with commas between them.
	CPUFeatures string `json:"cpu_features"`
	// Features says which of the parts that a build may lack are present.
	Features struct {
		ONNX     bool `json:"onnx"`
		Kafka    bool `json:"kafka"`
		Avro     bool `json:"avro"`
		Protobuf bool `json:"protobuf"`
		S3       bool `json:"s3"`
		WASM     bool `json:"wasm"`
	} `json:"features"`
	// ONNXRuntime is the library that a model would be run with, or empty if none is found.
	ONNXRuntime  string   `json:"onnx_runtime"`
	InputFormats []string `json:"input_formats"`
	Compressions []string `json:"compressions"`
	OutputModes  []string `json:"output_modes"`
}

// InfoOptions are the settings of [Describe].
type InfoOptions struct {
	_           settings.Like[Engine]
	SIMDBackend string `help:"check that the kernels of this {NAME} can run here: %s"`
}

// Describe reports on this build and this machine.
func Describe(options InfoOptions) (*Info, error) {
	backend, err := host.SIMDBackend(strings.ToLower(options.SIMDBackend))
	if err != nil {
		return nil, err
	}
	cpu := host.CPUFeatures()
	pairs := []string{"arch=" + runtime.GOARCH, "os=" + runtime.GOOS}
	for _, name := range slices.Sorted(maps.Keys(cpu)) {
		pair := name + "=0"
		if cpu[name] {
			pair = name + "=1"
		}
		pairs = append(pairs, pair)
	}
	info := &Info{
		Version: Version, RuleYAMLCompatibility: "2.x", SIMDBackend: backend, CPUFeatures: strings.Join(pairs, ","),
		InputFormats: input.Formats(), Compressions: input.Compressions(), OutputModes: output.Modes(),
	}
	info.Features.Avro = slices.Contains(info.InputFormats, "avro")
	info.Features.Protobuf = slices.Contains(info.InputFormats, "protobuf")
	info.Features.Kafka, info.Features.S3, info.Features.WASM = kafka.Available, true, true
	info.Features.ONNX = host.ModelsSupported
	info.ONNXRuntime, _ = host.ModelLibrary()
	return info, nil
}
