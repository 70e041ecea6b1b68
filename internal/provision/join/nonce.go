package join

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/netip"
	"time"
)

// nonceWindow is how often a caller's nonce changes.
const nonceWindow = 2 * time.Minute

// caller is the other end of a connection.
type caller struct {
	address netip.Addr
	// key is its public key, in DER.
	key []byte
}

// nonces binds an attested document to one key, one address and a few minutes. Azure signs only ten digits, so with
// a plain hash the thief of a document could search for a key that fits it. All control planes have the secret, so
// the load balancer may send a machine's two calls to different ones.
type nonces struct{ secret []byte }

func (n nonces) issue(from caller, now time.Time) string {
	mac := hmac.New(sha256.New, n.secret)
	fmt.Fprintf(mac, "lazuli join nonce\n%d\n%s\n%x", now.Unix()/int64(nonceWindow.Seconds()), from.address, from.key)
	// With no leading zero, it is the same as text and as a number.
	return fmt.Sprint(1e9 + binary.BigEndian.Uint64(mac.Sum(nil))%9e9)
}

// accepts takes the next window's nonce too, for a control plane whose clock is ahead.
func (n nonces) accepts(nonce string, from caller, now time.Time) bool {
	for _, shift := range []time.Duration{0, -nonceWindow, nonceWindow} {
		if hmac.Equal([]byte(nonce), []byte(n.issue(from, now.Add(shift)))) {
			return true
		}
	}
	return false
}
