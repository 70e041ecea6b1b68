package join

import (
	"net"
	"net/netip"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"
)

const (
	// A join takes two or three connections, and a machine tries every ten seconds.
	connectionInterval = time.Second
	connectionBurst    = 20
	maxSources         = 8192
)

// pacedListener closes the connections of an address that opens too many, before they cost a handshake.
// A connection carries one request and has a deadline, so this bounds all that one address can cost.
type pacedListener struct {
	net.Listener
	every   time.Duration
	sources *lru.Cache
}

func paced(listener net.Listener, every time.Duration) net.Listener {
	return &pacedListener{Listener: listener, every: every, sources: lru.New(maxSources)}
}

func (l *pacedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.allows(addressOf(conn.RemoteAddr().String())) {
			return conn, err
		}
		_ = conn.Close()
	}
}

func (l *pacedListener) allows(source netip.Addr) bool {
	held, _ := l.sources.Get(source)
	limiter, known := held.(*rate.Limiter)
	if !known {
		limiter = rate.NewLimiter(rate.Every(l.every), connectionBurst)
		l.sources.Add(source, limiter)
	}
	return limiter.Allow()
}

// addressOf returns the zero address, which is no machine's, for what is not ADDRESS:PORT.
func addressOf(remote string) netip.Addr {
	parsed, _ := netip.ParseAddrPort(remote)
	return parsed.Addr().Unmap()
}
