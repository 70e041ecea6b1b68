package metadata

import (
	"context"
	"errors"
	"fmt"
	"net/url"
)

type attestedAnswer struct {
	Signature []byte `json:"signature"`
}

// AttestedDocument returns Azure's signed statement of which VM this is, as
// PKCS #7. It checks no signature. The nonce has at most ten digits, and the
// service may answer from its cache with an earlier one.
//
// It retries as [Client.Instance] does.
func (c *Client) AttestedDocument(ctx context.Context, nonce string) ([]byte, error) {
	answer, err := get[attestedAnswer](ctx, c, "attested/document", url.Values{"api-version": {"2020-09-01"}, "nonce": {nonce}})
	if err == nil && len(answer.Signature) == 0 {
		err = errors.New("the answer has no signature")
	}
	if err != nil {
		return nil, fmt.Errorf("read the attested document from %s: %w", c.endpoint, err)
	}
	return answer.Signature, nil
}
