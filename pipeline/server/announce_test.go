package server

import (
	"log/slog"
	"net"
	"reflect"
	"strings"
	"testing"
)

func TestPlainHTTPBeyondLoopbackWarns(t *testing.T) {
	for _, c := range []struct {
		ip           string
		secure, warn bool
	}{
		{"127.0.0.1", false, false}, {"::1", false, false}, {"0.0.0.0", true, false},
		{"0.0.0.0", false, true}, {"::", false, true}, {"192.0.2.1", false, true},
	} {
		var log strings.Builder
		url := announce(&net.TCPAddr{IP: net.ParseIP(c.ip), Port: 8470}, c.secure, slog.New(slog.NewTextHandler(&log, nil)))
		if strings.Contains(log.String(), "level=WARN") != c.warn || strings.HasPrefix(url, "https:") != c.secure || !strings.Contains(log.String(), url) {
			t.Errorf("%+v: %s\n%s", c, url, &log)
		}
	}
}

func TestTheDefaultIsLoopback(t *testing.T) {
	field, _ := reflect.TypeFor[Options]().FieldByName("Listen")
	host, _, _ := net.SplitHostPort(DefaultListen)
	if flag := field.Tag.Get("default"); flag != DefaultListen || !net.ParseIP(host).IsLoopback() {
		t.Errorf("the flag's default is %s, and the package's %s", flag, DefaultListen)
	}
}
