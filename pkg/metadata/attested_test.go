package metadata

import (
	"strings"
	"testing"
)

func TestAttestedDocument(t *testing.T) {
	s := &service{attested: inTurn(body(`{"encoding": "pkcs7", "signature": "c2lnbmVk"}`), body(`{"encoding": "pkcs7"}`))}
	c := s.onLoopback(t)
	if got, err := c.AttestedDocument(t.Context(), "1234567890"); err != nil || string(got) != "signed" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := c.AttestedDocument(t.Context(), "1234567890"); err == nil || !strings.Contains(err.Error(), "no signature") {
		t.Errorf("an answer without a signature gave %v", err)
	}
}
