package tenant

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// stick holds a tenant's locks and one of its goroutines, as work that cannot be interrupted would.
func stick(t *Tenant) (release func()) {
	stuck := make(chan struct{})
	t.spawn(func() { <-stuck })
	t.changing.Lock()
	return func() {
		t.changing.Unlock()
		close(stuck)
	}
}

func TestTheAdminAndAShutdownOutlastAStuckTenant(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.start(counting)
	w.push(1, 1)
	w.decided("j", approve, approve)
	doomed := w.tenant(spec.Tenant{Name: "doomed", Grants: grantOut})
	token, err := w.CreateToken(spec.Token{Tenant: "a", Role: spec.Read})
	w.ok(err)
	releaseA, releaseDoomed := stick(w.a), stick(doomed)

	var calls sync.WaitGroup
	errs := make([]error, 5)
	calls.Go(func() { errs[0] = w.DeleteTenant("doomed") })
	calls.Go(func() { errs[1] = w.PutConnection(connect.Connection{Name: "out", Type: connect.File, Address: w.out}) })
	calls.Go(func() { errs[2] = w.PutTenant(spec.Tenant{Name: "a", Grants: grantOut, Quotas: spec.Quotas{Jobs: 7}}) })
	calls.Go(func() { errs[3] = w.PutTenant(spec.Tenant{Name: "new"}) })
	calls.Go(func() { errs[4] = w.RevokeToken("a", token.ID) })
	calls.Wait()
	for _, err := range errs {
		w.ok(err)
	}
	w.equal(w.a.Info().Quotas.Jobs, 7)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	w.ok(w.Close(ended))
	_, err = os.Stat(doomed.dir)
	w.ok(err)

	// The next start finishes the deletion, and the tenant that was left behind has lost nothing.
	releaseA()
	defer releaseDoomed()
	w.open()
	_, err = os.Stat(doomed.dir)
	w.equal(os.IsNotExist(err), true)
	w.push(1)
	w.decided("j", approve, approve, block)
}

func TestOneTenantCannotFillTheDisk(t *testing.T) {
	const size = 1 << 20
	var mu sync.Mutex
	var stored int64
	w := &world{T: t}
	var err error
	w.Server, _, err = Open(Options{DataDir: t.TempDir(), AdminToken: "an admin token for the tests", freeBytes: func(string) int64 {
		mu.Lock()
		defer mu.Unlock()
		return size - stored
	}})
	w.ok(err)
	defer func() { w.ok(w.Close(context.Background())) }()
	fill := func(name string) int64 {
		tenant := w.tenant(spec.Tenant{Name: name})
		for i := 0; ; i++ {
			mu.Lock()
			_, err := tenant.PutFile(fmt.Sprint(i), strings.NewReader(fmt.Sprintf("%16384d", i)))
			if err == nil {
				stored += 16384
			}
			mu.Unlock()
			if err != nil {
				w.equal(strings.Contains(err.Error(), "disk is nearly full"), true)
				return tenant.Info().Usage.DiskBytes
			}
		}
	}
	if first, next := fill("greedy"), fill("other"); first < size*3/4 || next < size/16 || first+next >= size {
		t.Errorf("of %d bytes, the first tenant got %d, and the next %d", size, first, next)
	}
}

func TestATenantMayHaveHalfOfTheOpenFiles(t *testing.T) {
	w := newWorld(t)
	w.openFiles = 10
	w.start(over("amount", 10))
	w.ok(w.put(plain("k")))
	w.refused(w.put(plain("l")), apierror.OverQuota, "open files")
	w.refused(w.putStream("more", connect.SourceDefinition{Type: connect.HTTP}), apierror.OverQuota, "open files")
	w.upload("rules.yaml", over("amount", 20))
	w.ok(w.put(plain("k")))
}

func TestSecretsSurviveTheirEncryption(t *testing.T) {
	w := newWorld(t)
	w.ok(w.PutConnection(connect.Connection{Name: "r", Type: connect.Registry, Address: "http://127.0.0.1:1", Secrets: map[string]string{"token": "swordfish"}}))
	first, next := strings.Repeat("1", minKeyBytes), strings.Repeat("2", minKeyBytes)
	for _, keys := range [][]string{{first}, {first}, {next, first}, {next}} {
		w.ok(w.Close(context.Background()))
		var err error
		w.Server, _, err = Open(Options{DataDir: w.data, AdminToken: "an admin token for the tests", SecretKeys: keys})
		w.ok(err)
		w.equal(w.connections.entries["r"].Secrets, map[string]string{"token": "swordfish"})
	}
}
