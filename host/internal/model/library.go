package model

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

const (
	// libraryVariable names the shared library, or a folder that holds it.
	libraryVariable = "SLUICE_ONNXRUNTIME"
	// oldestRuntime has the version of the C API that the binding asks for.
	oldestRuntime = "1.31"

	howToInstall = `install it with pip install "onnxruntime>=` + oldestRuntime + `", or unpack a release from https://github.com/microsoft/onnxruntime/releases and set ` +
		libraryVariable + " to its folder"
)

// Libraries returns the files that may be ONNX Runtime, best first. It opens none.
func Libraries() ([]string, error) {
	if !Supported {
		return nil, errUnsupported
	}
	if chosen := os.Getenv(libraryVariable); chosen != "" {
		path, _ := filepath.Abs(chosen)
		info, err := os.Stat(path)
		if err != nil {
			return nil, fmt.Errorf("%s does not lead to ONNX Runtime: %w", libraryVariable, err)
		}
		if !info.IsDir() {
			return []string{path}, nil
		}
		if found := librariesIn(path); found != nil {
			return found, nil
		}
		return nil, fmt.Errorf("%s is %s, which holds no libonnxruntime; %s", libraryVariable, chosen, howToInstall)
	}
	folders := append(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX"))
	if home, err := os.UserHomeDir(); err == nil {
		folders = append(folders, filepath.Join(home, ".local"))
	}
	var found []string
	for _, folder := range append(folders, systemFolders...) {
		// A library is code, so none is taken from wherever the command happens to run.
		if filepath.IsAbs(folder) {
			found = append(found, librariesIn(folder)...)
		}
	}
	if found == nil {
		return nil, fmt.Errorf("models need the ONNX Runtime library, which was not found; %s", howToInstall)
	}
	return found, nil
}

var systemFolders = []string{"/usr/local", "/opt/homebrew", "/usr"}

// librariesIn looks in a folder of libraries, a release, a prefix or a Python environment.
func librariesIn(folder string) (found []string) {
	for _, below := range []string{"", "lib/", "lib64/", "lib/*-linux-gnu/", "capi/", "lib*/python3*/*-packages/onnxruntime/capi/"} {
		for _, name := range []string{"libonnxruntime.so*", "libonnxruntime.*dylib"} {
			paths, _ := filepath.Glob(filepath.Join(folder, below+name))
			slices.Reverse(paths)
			found = append(found, paths...)
		}
	}
	return found
}

var errUnsupported = errors.New("this build of Sluice cannot run models; build it with a C compiler and CGO_ENABLED=1")
