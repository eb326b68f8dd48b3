package storage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// sidecar matches the files that lie beside data and are none.
var sidecar = regexp.MustCompile(`(?i)` + strings.Join([]string{
	// Checksums and signatures.
	`\.(md5|sha\d*)(sums?)?(\.txt)?$|\.(checksum|sfv|sig|asc)$|^((md5|sha\d*)sums?|checksums?)(\.txt)?$`,
	// Manifests, markers and schemas.
	`^manifest(\.txt)?$|\.manifest$|(^|[-_.])manifest(-files|-summary)?\.json$|-manifest\.csv$|^symlink\.txt$|\.(csv|txt)\.metadata$`,
	`^(success|done)$|\.(success|done|ok|lock)$|^(schema|metadata|datapackage|dataset[-_](metadata|info))\.json$|\.schema\.json$|\.(avsc|proto|desc)$`,
	// Documents.
	`^(readme|license)(\.txt)?$|\.(md|ya?ml)$`,
	// What editors, downloads and systems leave.
	`~$|^~\$|^#.*#$|\.(bak|orig|sw[op]|tmp|part|partial|crdownload|inprogress|_copying_)$|:Zone\.Identifier$|^icon\r$|^(thumbs\.db|desktop\.ini)$`,
}, "|"))

// ListEvents is [Store.List] for input. A folder or glob also leaves out the files that
// accompany data, such as checksums and manifests, unless the glob spells them out. It
// returns the names of all that it leaves out. A folder or glob that reaches into a table
// with a log, such as Delta's, is an error, since only the log tells which files are current.
func (s *Store) ListEvents(ctx context.Context, name string) (found []Entry, leftOut []string, err error) {
	l, err := s.list(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	if l.pattern == nil {
		return l.found, nil, nil
	}
	if err := s.refuseTables(ctx, l); err != nil {
		return nil, nil, err
	}
	spelled := len(l.pattern) > 1 && sidecar.MatchString(l.pattern[len(l.pattern)-2])
	for _, entry := range l.found {
		if !spelled && sidecar.MatchString(path.Base(entry.Name)) {
			l.leftOut = append(l.leftOut, entry.Name)
		} else {
			found = append(found, entry)
		}
	}
	if len(found) == 0 {
		return nil, nil, errors.New("it holds no files, apart from hidden ones and others that are no data; name a file to read it")
	}
	slices.Sort(l.leftOut)
	return found, l.leftOut, nil
}

// tableFormat is known by a file in the folder of its log.
type tableFormat struct {
	name, log string
	file      *regexp.Regexp
}

var tableFormats = []*tableFormat{
	{"a Delta Lake", "_delta_log", regexp.MustCompile(`.`)},
	{"an Apache Iceberg", "metadata", regexp.MustCompile(`^(v?\d+([-.].*)?\.metadata\.json(\.gz)?|version-hint\.text|snap-\d+.*\.avro)$`)},
	{"an Apache Hudi", ".hoodie", regexp.MustCompile(`.`)},
	{"an Apache Paimon", "snapshot", regexp.MustCompile(`^(snapshot-\d+|LATEST)$`)},
}

// noteTable notes the table whose log holds an object, if there is one.
func (l *listing) noteTable(name string) {
	folder := parent(name)
	for _, format := range tableFormats {
		if path.Base(folder) == format.log && format.file.MatchString(path.Base(name)) {
			l.tables[parent(folder)] = format
		}
	}
}

// parent is path.Dir for a URL too. It is "" above the root.
func parent(name string) string { return name[:max(strings.LastIndexByte(name, '/'), 0)] }

// RefuseTables is the error of [Store.ListEvents] for local files that were named one by one, as by a shell's glob.
func (s *Store) RefuseTables(ctx context.Context, named []Entry) error {
	return s.refuseTables(ctx, &listing{found: slices.DeleteFunc(slices.Clone(named), Entry.Remote)})
}

// refuseTables looks for a log in each folder that holds a found file, at any depth.
func (s *Store) refuseTables(ctx context.Context, l *listing) error {
	seen := map[string]bool{}
	for _, entry := range l.found {
		name := entry.Name
		if !entry.Remote() {
			absolute, err := filepath.Abs(name)
			if err != nil {
				return err
			}
			name = filepath.ToSlash(absolute)
		}
		for folder := parent(name); folder != "" && folder+"/" != s3Scheme && !seen[folder]; folder = parent(folder) {
			seen[folder] = true
			format := l.tables[folder]
			// A listing of objects has seen all that lies below its own folder.
			if format == nil && (!entry.Remote() || strings.HasPrefix(l.folder.String()+"/", folder+"/")) {
				format = s.tableAt(ctx, folder)
			}
			// A log that is asked for by name is ordinary data.
			if format == nil || (strings.HasPrefix(name, folder+"/"+format.log+"/") && (l.pattern == nil || path.Base(l.folder.path) == format.log)) {
				continue
			}
			return fmt.Errorf("%s is %s table, whose files include rows that were deleted or replaced; export its current rows to Parquet, or name one file alone", folder, format.name)
		}
	}
	return ctx.Err()
}

func (s *Store) tableAt(ctx context.Context, folder string) *tableFormat {
	for _, format := range tableFormats {
		if slices.ContainsFunc(s.firstNames(ctx, folder+"/"+format.log+"/"), format.file.MatchString) {
			return format
		}
	}
	return nil
}

// firstNames returns some of the names in a folder. One that cannot be listed has none,
// since a reader need have no rights above the folder that it was given.
func (s *Store) firstNames(ctx context.Context, folder string) (names []string) {
	at, _ := locate(folder) // It is made of a name that was found.
	if at.bucket == "" {
		children, _ := os.ReadDir(folder)
		for _, child := range children {
			names = append(names, child.Name())
		}
		return names
	}
	page, err := request(ctx, s, at.bucket, (*s3.Client).ListObjectsV2, &s3.ListObjectsV2Input{Bucket: &at.bucket, Prefix: &at.path})
	if err != nil {
		return nil
	}
	for _, object := range page.Contents {
		names = append(names, path.Base(aws.ToString(object.Key)))
	}
	return names
}
