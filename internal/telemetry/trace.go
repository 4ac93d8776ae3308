package telemetry

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/trace"
)

const traceSize = len(trace.TraceID{}) + len(trace.SpanID{}) + 1

// Trace returns the request's span in the form that is stored, or nil.
func Trace(ctx context.Context) []byte {
	span := trace.SpanContextFromContext(ctx)
	if !span.IsValid() {
		return nil
	}
	traceID, spanID := span.TraceID(), span.SpanID()
	return slices.Concat(traceID[:], spanID[:], []byte{byte(span.TraceFlags())})
}

// Link links the request's span to a stored one.
func Link(ctx context.Context, stored []byte) {
	if len(stored) != traceSize {
		return
	}
	trace.SpanFromContext(ctx).AddLink(trace.Link{SpanContext: trace.NewSpanContext(trace.SpanContextConfig{
		TraceID:    trace.TraceID(stored),
		SpanID:     trace.SpanID(stored[len(trace.TraceID{}):]),
		TraceFlags: trace.TraceFlags(stored[traceSize-1]),
		Remote:     true,
	})})
}
