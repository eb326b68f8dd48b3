package model

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// Limits far above what a model that scores records has.
const (
	maxPorts     = 4096
	maxFixedRows = 4096
	maxChain     = 64
)

// port is an input or an output of a graph.
type port struct {
	name string
	// tensor is what ONNX Runtime is asked for: name, or the input of its ZipMap.
	tensor  string
	element uint64
	// shape has 0 for a size that is not fixed, and is nil if it is not given.
	shape []int64
	// classes name the columns, when a ZipMap does.
	classes []string
}

func (p port) floats() bool { return p.element == float32Type || p.element == float64Type }

// columns returns how many values a row has, or 0 if the file does not say.
func (p port) columns() int {
	switch len(p.shape) {
	case 1:
		return 1
	case 2:
		return int(min(p.shape[1], 1<<30))
	}
	return 0
}

// graph is what a model file says of itself.
type graph struct {
	inputs, outputs []port
	// rows is the size of batch that the inputs demand, or 0 for any.
	rows int
	// classes are the values of the label output, in the order of the columns.
	classes []string
}

// reader indexes a graph by the names of its values.
type reader struct {
	makers, constants map[string]message
	// bypassed are the values that only lead from a ZipMap to an output.
	bypassed map[string]bool
}

// readGraph describes a model, and returns the file with each ZipMap output
// replaced by the tensor behind it. A ZipMap builds a map for every row.
func readGraph(file message) (*graph, []byte, error) {
	if err := file.check("model", 0); err != nil {
		return nil, nil, err
	}
	bodies := file.all(modelGraph)
	if len(bodies) != 1 {
		return nil, nil, errMalformed
	}
	g, body := &graph{}, bodies[0]
	r := reader{map[string]message{}, map[string]message{}, map[string]bool{}}
	for _, node := range body.all(graphNode) {
		for _, name := range node.all(nodeOutput) {
			r.makers[string(name)] = node
		}
	}
	for _, tensor := range body.all(graphInitializer) {
		r.constants[tensor.text(tensorName)] = tensor
	}
	for _, info := range body.all(graphInput) {
		if r.constants[info.text(valueName)] == nil {
			g.inputs = append(g.inputs, readPort(info))
		}
	}
	outputs := body.all(graphOutput)
	if len(g.inputs) == 0 || len(g.inputs) > maxPorts || len(outputs) > maxPorts {
		return nil, nil, fmt.Errorf("it has %d inputs and %d outputs; a model needs 1 to %d of each", len(g.inputs), len(outputs), maxPorts)
	}
	for _, info := range outputs {
		out := readPort(info)
		r.bypass(&out)
		if !out.floats() && g.classes == nil {
			g.classes = r.labels(out.name)
		}
		g.outputs = append(g.outputs, out)
	}
	if err := g.checkPorts(); err != nil {
		return nil, nil, err
	}
	return g, r.rewrite(file, g), nil
}

func readPort(info message) port {
	tensor := info.last(valueType).body.last(typeTensor).body
	p := port{name: info.text(valueName), tensor: info.text(valueName), element: tensor.last(typeElement).varint}
	for _, dimension := range tensor.last(typeShape).body.all(shapeDimension) {
		p.shape = append(p.shape, max(int64(dimension.last(dimSize).varint), 0))
	}
	return p
}

func (g *graph) checkPorts() error {
	for _, in := range g.inputs {
		switch {
		case !in.floats():
			return fmt.Errorf("its input %.80q is not a tensor of float32 or float64; export it with features of one of those types", in.name)
		case len(in.shape) > 2 || len(g.inputs) > 1 && in.columns() == 0:
			return fmt.Errorf("its input %.80q does not have the shape [rows, features]", in.name)
		case len(in.shape) > 0 && in.shape[0] > maxFixedRows:
			return fmt.Errorf("its input %.80q takes exactly %d rows; export it for any number", in.name, in.shape[0])
		case len(in.shape) > 0:
			g.rows = max(g.rows, int(in.shape[0]))
		}
	}
	if !slices.ContainsFunc(g.outputs, port.floats) {
		return errors.New("it has no output of float32 or float64 to take a score from")
	}
	return nil
}

// source follows a value back through some operators, each by its first input.
// It returns the node where that ends, if any, and the values on the way.
func (r *reader) source(name string, through ...string) (node message, values []string) {
	for range maxChain {
		node, values = r.makers[name], append(values, name)
		if !slices.Contains(through, node.text(nodeOperator)) {
			return node, values
		}
		name = firstInput(node)
	}
	return nil, nil
}

func firstInput(node message) string {
	if inputs := node.all(nodeInput); inputs != nil {
		return string(inputs[0])
	}
	return ""
}

// bypass points an output that a ZipMap makes at the ZipMap's input.
func (r *reader) bypass(out *port) {
	node, values := r.source(out.name, "Identity")
	if node.text(nodeOperator) != "ZipMap" {
		return
	}
	out.tensor, out.element, out.shape, out.classes = firstInput(node), float32Type, nil, classLabels(node)
	for _, name := range values {
		r.bypassed[name] = true
	}
}

// labels returns the values that an output of labels chooses between, if it
// comes from a classifier or from a table of classes.
func (r *reader) labels(output string) []string {
	node, _ := r.source(output, "Identity", "Cast", "Reshape")
	if node.text(nodeOperator) != "ArrayFeatureExtractor" {
		return classLabels(node)
	}
	table := r.constants[firstInput(node)]
	numbers := append(table.integers(tensorInt32s), table.integers(tensorInt64s)...)
	raw, element := table.last(tensorRaw).body, table.last(tensorType).varint
	for ; element == int32Type && len(raw) >= 4; raw = raw[4:] {
		numbers = append(numbers, int64(int32(binary.LittleEndian.Uint32(raw))))
	}
	for ; element == int64Type && len(raw) >= 8; raw = raw[8:] {
		numbers = append(numbers, int64(binary.LittleEndian.Uint64(raw)))
	}
	return spell(numbers, table.all(tensorStrings))
}

func classLabels(node message) (labels []string) {
	for _, attribute := range node.all(nodeAttribute) {
		switch attribute.text(attributeName) {
		case "classlabels_int64s", "classlabels_ints", "classlabels_strings":
			labels = append(labels, spell(attribute.integers(attributeInts), attribute.all(attributeStrings))...)
		}
	}
	return labels
}

func spell(numbers []int64, texts []message) (labels []string) {
	for _, n := range numbers {
		labels = append(labels, strconv.FormatInt(n, 10))
	}
	for _, text := range texts {
		labels = append(labels, string(text))
	}
	return labels
}

// rewrite drops the bypassed nodes and outputs, and makes outputs of what fed them.
func (r *reader) rewrite(file message, g *graph) []byte {
	if len(r.bypassed) == 0 {
		return file
	}
	var body, rewritten message
	for f := range file.all(modelGraph)[0].fields {
		if f.number == graphNode && r.bypassed[f.body.text(nodeOutput)] || f.number == graphOutput && r.bypassed[f.body.text(valueName)] {
			continue
		}
		body = append(body, f.whole...)
	}
	declared := map[string]bool{}
	for _, out := range g.outputs {
		declared[out.name] = !r.bypassed[out.name]
	}
	floats := message{}.with(typeTensor, protowire.AppendVarint(protowire.AppendTag(nil, typeElement, protowire.VarintType), float32Type))
	for _, out := range g.outputs {
		if !declared[out.tensor] {
			declared[out.tensor] = true
			body = body.with(graphOutput, message{}.with(valueName, []byte(out.tensor)).with(valueType, floats))
		}
	}
	for f := range file.fields {
		if f.number != modelGraph {
			rewritten = append(rewritten, f.whole...)
		}
	}
	return rewritten.with(modelGraph, body)
}
