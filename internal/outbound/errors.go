package outbound

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
)

// Explain keeps the errors of dialling and of certificates. The others may
// quote what the host sent, which could be an echo of the request's headers.
func Explain(err error) error {
	_, network := errors.AsType[*net.OpError](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("no whole answer came before the deadline")
	case err == nil || network || certificate || notTLS || errors.Is(err, context.Canceled):
		return err
	}
	return errors.New("the answer broke off, or is not HTTP")
}

// WithoutURL drops the URL that a client's error quotes, since its path or
// query may hold a secret.
func WithoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

// MayPass reports whether a status tells of a fault that a later try may not meet.
func MayPass(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}
