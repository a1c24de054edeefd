package webhook

import (
	"net/http"

	"github.com/troupe/troupe/plugins/ftb"
)

// TransportOf lets a test give a sink a network that runs in virtual time.
func TransportOf(s ftb.Sink) *http.Transport {
	return s.(*sink).client.HTTPClient.Transport.(*http.Transport)
}
