package client

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/secret"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

const (
	maxManifestBytes = 16 << 20
)

// document is one YAML document of an apply file. The decoder sets each field named Line.
type document struct {
	Line        int
	Connections []connectionEntry `json:"connections"`
	Tenants     []tenantEntry     `json:"tenants"`
	Tenant      string            `json:"tenant"`
	Streams     []streamEntry     `json:"streams"`
	Jobs        []jobEntry        `json:"jobs"`
}

type connectionEntry struct {
	Line     int
	Name     string             `json:"name"`
	Type     string             `json:"type" enum:"@connections"`
	Address  outside            `json:"address"`
	Settings map[string]outside `json:"settings"`
	Secrets  map[string]outside `json:"secrets"`
}

// outside is text that may come from the client's environment, or from a file of the client's.
type outside struct {
	Line int
	File string `json:"file"`
	text string
}

type tenantEntry struct {
	Line int
	spec.Tenant
}

type streamEntry struct {
	Line int
	spec.Stream
}

type jobEntry struct {
	Line int
	spec.Job
	State  string `json:"state" enum:"running,stopped"`
	Shadow bool   `json:"shadow"`
}

// parse reads an apply file's documents, and touches nothing else.
func parse(file string, text []byte) (documents []document, _ error) {
	d := newDecoder(file)
	for _, root := range d.Documents(text) {
		var doc document
		d.decode(root, reflect.ValueOf(&doc).Elem(), settings.Setting{APIKey: "a document"})
		if doc.Connections != nil || doc.Tenants != nil || doc.Tenant != "" || doc.Streams != nil || doc.Jobs != nil {
			documents = append(documents, doc)
		}
	}
	if len(d.Problems) == 0 && len(documents) == 0 {
		return nil, fmt.Errorf("%s has no connections, tenants, streams or jobs", file)
	}
	return documents, d.Err()
}

// manifest is what an apply file asks for, with all that it takes from the client's side.
type manifest struct {
	file string
	// connections is nil when the file has no such key.
	connections []connect.Connection
	tenants     []tenantEntry
	sections    []*section
	secrets     secret.Values
}

// section is all that a file has for one tenant. Its definitions name files as the server will.
type section struct {
	tenant  string
	streams []streamEntry
	jobs    []jobEntry
	files   map[string]*upload
	// needs lists the files of each job, parallel to jobs, and formats those of each stream.
	needs, formats [][]string
}

// assemble joins the documents. own is the tenant of those that name none.
func assemble(file string, documents []document, own string) (*manifest, error) {
	m, d := &manifest{file: file}, newDecoder(file)
	first := map[[3]string]int{}
	unique := func(line int, tenant, kind, name string) {
		if other, twice := first[[3]string{tenant, kind, name}]; name == "" {
			d.Errorf(line, "the %s needs a name", kind)
		} else if twice {
			d.Errorf(line, "the %s %s is also on line %d", kind, name, other)
		}
		first[[3]string{tenant, kind, name}] = line
	}
	for _, doc := range documents {
		if doc.Connections != nil && m.connections == nil {
			m.connections = []connect.Connection{}
		}
		for _, c := range doc.Connections {
			unique(c.Line, "", "connection", c.Name)
			m.connections = append(m.connections, m.connection(d, c))
		}
		for _, t := range doc.Tenants {
			unique(t.Line, "", "tenant", t.Name)
			m.tenants = append(m.tenants, t)
		}
		if doc.Streams == nil && doc.Jobs == nil {
			continue
		}
		if doc.Tenant == "" {
			doc.Tenant = own
			if own == "" {
				d.Errorf(doc.Line, "these streams and jobs need a tenant: add tenant: NAME, or give --tenant")
			}
		}
		s := m.section(doc.Tenant)
		for _, stream := range doc.Streams {
			unique(stream.Line, s.tenant, "stream", stream.Name)
		}
		for _, job := range doc.Jobs {
			unique(job.Line, s.tenant, job.kind(), job.Name)
			if job.Rules == "" {
				d.Errorf(job.Line, "the job needs rules: the path of a rule file")
			}
		}
		s.streams, s.jobs = append(s.streams, doc.Streams...), append(s.jobs, doc.Jobs...)
	}
	for _, s := range m.sections {
		if len(d.Problems) == 0 {
			s.gather(d)
		}
	}
	return m, d.Err()
}

func (j *jobEntry) kind() string {
	if j.Shadow {
		return "shadow of job"
	}
	return "job"
}

func (m *manifest) section(tenant string) *section {
	if i := slices.IndexFunc(m.sections, func(s *section) bool { return s.tenant == tenant }); i >= 0 {
		return m.sections[i]
	}
	m.sections = append(m.sections, &section{tenant: tenant})
	return m.sections[len(m.sections)-1]
}

func (m *manifest) connection(d *decoder, entry connectionEntry) connect.Connection {
	c := connect.Connection{Name: entry.Name, Type: entry.Type, Address: entry.Address.read(d), Settings: map[string]string{}, Secrets: map[string]string{}}
	for _, key := range slices.Sorted(maps.Keys(entry.Settings)) {
		// Settings are printed.
		var hidden secret.Values
		value := entry.Settings[key].read(d)
		hidden.AddSettings(map[string]string{key: value})
		if len(hidden) > 0 || key == "token" || key == "key" {
			d.Errorf(entry.Settings[key].Line, "the setting %s looks like a secret: move it under secrets", key)
		}
		c.Settings[key] = value
	}
	for _, key := range slices.Sorted(maps.Keys(entry.Secrets)) {
		from := entry.Secrets[key]
		if from.File == "" && !variable.MatchString(from.text) {
			d.Errorf(max(from.Line, entry.Line), "the secret %s must not stand in this file: write ${NAME} for an environment variable, or {file: PATH}", key)
		}
		c.Secrets[key] = from.read(d)
		m.secrets.Add(c.Secrets[key])
	}
	return c
}

var variable = regexp.MustCompile(`\$\{[A-Za-z_]\w*\}`)

// read refuses an empty variable or file, which as a secret would keep the stored one.
func (o outside) read(d *decoder) string {
	if o.File == "" {
		return variable.ReplaceAllStringFunc(o.text, func(reference string) string {
			name := reference[2 : len(reference)-1]
			if os.Getenv(name) == "" {
				d.Errorf(o.Line, "the environment variable %s is not set, or is empty", name)
			}
			return os.Getenv(name)
		})
	}
	path := o.File
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(d.File), path)
	}
	text, err := secret.ReadFile(path)
	if err != nil {
		d.Errorf(o.Line, "cannot read %s: %v", path, err)
	} else if text == "" {
		d.Errorf(o.Line, "%s is empty", path)
	}
	return text
}
