//go:build !cgo

package model

// Supported says whether this build can open ONNX Runtime.
const Supported = false

func newSession(*graph, []byte) (session, error) { return nil, errUnsupported }
