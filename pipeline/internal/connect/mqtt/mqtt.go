// Package mqtt reads streams from an MQTT broker and sends decisions to one.
//
//	broker -> subscriber -> the stream's log -> readers
//
// It speaks 3.1.1 and 5 through the packet layers of the two paho libraries, and not
// through their clients, which spend a system call on every acknowledgement and do
// not tie one to the connection that its message came on.
package mqtt

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// Connector declares the type mqtt.
var Connector = &connect.Connector{
	Type: connect.MQTT, Doc: "An MQTT topic, or for a source a filter, which may hold + and #. A connection's address is the broker's URL.",
	CheckConnection: CheckConnection,
	Descriptors:     3, // the socket, and the log for writing and for reading
	SourceKeys:      []string{"topic", "qos", "max_bytes"}, Subscribes: true,
	OpenLogs: func(env connect.Env, shared bool) connect.LoggedInput { return OpenInput(env, shared) },
	SinkKeys: []string{"topic", "route", "qos", "body", "content_type"}, NewOutput: NewOutput, Filter: unshared,
	Trial: func(source connect.SourceDefinition) connect.SourceDefinition {
		// A member of a shared subscription would take messages from the others.
		source.Topic, source.QoS = unshared(source.Topic), new(int)
		return source
	},
}

var settingNames = []string{
	"version", "username", "password", "ca", "cert", "key", "server_name",
	"client_id_prefix", "keep_alive_seconds", "session_expiry_seconds", "max_inflight",
}

// broker is a checked connection.
type broker struct {
	name, address      string
	v5                 bool
	username, password string
	tls                *tls.Config
	idPrefix           string
	keepAlive          uint16
	sessionExpiry      uint32
	// maxInflight is 0 unless the admin has set it.
	maxInflight int
}

// CheckConnection checks the admin's definition of a broker.
func CheckConnection(c connect.Connection) error {
	_, err := newBroker(c)
	return err
}

// newBroker quotes no value in its errors, since any may be a secret.
func newBroker(c connect.Connection) (*broker, error) {
	invalid := func(format string, args ...any) error {
		return apierror.Errorf(apierror.Invalid, "connection %q: "+format, append([]any{c.Name}, args...)...)
	}
	settings := c.Properties()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains(settingNames, name) {
			return nil, invalid("unknown setting %q; the settings are %s", name, strings.Join(settingNames, ", "))
		}
	}
	b := &broker{name: c.Name, username: settings["username"], password: settings["password"], idPrefix: cmp.Or(settings["client_id_prefix"], "sluice")}

	address, err := url.Parse(c.Address)
	if err != nil || address.Scheme != "mqtt" && address.Scheme != "mqtts" || address.Hostname() == "" || strings.Trim(address.Path, "/") != "" || address.RawQuery != "" {
		return nil, invalid("the address must be mqtt://HOST[:PORT] or mqtts://HOST[:PORT]")
	}
	if address.User != nil {
		return nil, invalid("put the user in the setting username and the password in the secret password, not in the address")
	}
	port := "1883"
	switch {
	case address.Scheme == "mqtts":
		port = "8883"
		b.tls = &tls.Config{ServerName: cmp.Or(settings["server_name"], address.Hostname()), MinVersion: tls.VersionTLS12}
	case settings["ca"]+settings["cert"]+settings["key"]+settings["server_name"] != "":
		return nil, invalid("ca, cert, key and server_name need an mqtts:// address")
	}
	b.address = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port))
	if ca := settings["ca"]; ca != "" {
		b.tls.RootCAs = x509.NewCertPool()
		if !b.tls.RootCAs.AppendCertsFromPEM([]byte(ca)) {
			return nil, invalid("ca must be the PEM text of a certificate")
		}
	}
	if settings["cert"]+settings["key"] != "" {
		pair, err := tls.X509KeyPair([]byte(settings["cert"]), []byte(settings["key"]))
		if err != nil {
			return nil, invalid("cert and key must be the PEM text of a certificate and of its key")
		}
		b.tls.Certificates = []tls.Certificate{pair}
	}

	version := cmp.Or(settings["version"], "5")
	b.v5 = version == "5"
	switch {
	case !b.v5 && version != "3.1.1":
		return nil, invalid("version must be 3.1.1 or 5")
	case !b.v5 && b.username == "" && b.password != "":
		return nil, invalid("with version 3.1.1 a password needs a username")
	case !isText(b.username) || !isText(b.idPrefix) || max(len(b.username), len(b.password)) > math.MaxUint16 || len(b.idPrefix) > 64:
		return nil, invalid("username and client_id_prefix must be plain text, the prefix at most 64 bytes, and username and password at most 65535")
	}

	var fault error
	number := func(name string, standard, most uint64) uint64 {
		n, err := strconv.ParseUint(settings[name], 10, 64)
		if settings[name] != "" && (err != nil || n < 1 || n > most) {
			fault = invalid("%s must be a whole number from 1 to %d", name, most)
		}
		return cmp.Or(n, standard)
	}
	b.keepAlive = uint16(number("keep_alive_seconds", 30, math.MaxUint16))
	b.sessionExpiry = uint32(number("session_expiry_seconds", 7*24*3600, math.MaxUint32))
	b.maxInflight = int(number("max_inflight", 0, maxPacketID))
	if fault != nil {
		return nil, fault
	}
	return b, nil
}

// clientID joins the parts so that no two lists give the same id.
func (b *broker) clientID(parts ...string) string {
	id := b.idPrefix
	for _, part := range parts {
		id += ":" + url.QueryEscape(part)
	}
	return id
}

func checkQoS(qos *int) (byte, error) {
	switch {
	case qos == nil:
		return 1, nil
	case *qos < 0 || *qos > 2:
		return 0, apierror.Errorf(apierror.Invalid, "qos must be 0, 1 or 2, not %d", *qos)
	}
	return byte(*qos), nil
}
