package output

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/addonmanager/addon-manager/internal/text"
)

// textHandler writes a record as a sentence: time, message, object, reason, then any other attributes.
type textHandler struct {
	out        io.Writer
	level      slog.Level
	writing    *sync.Mutex
	attributes []slog.Attr
}

// NewLogger writes records of at least this level, as JSON or as sentences.
func NewLogger(out io.Writer, level slog.Level, asJSON bool) *slog.Logger {
	if asJSON {
		return slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(textHandler{out: out, level: level, writing: &sync.Mutex{}})
}

func (h textHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h textHandler) WithAttrs(attributes []slog.Attr) slog.Handler {
	h.attributes = slices.Concat(h.attributes, attributes)
	return h
}

func (h textHandler) WithGroup(string) slog.Handler { return h }

func (h textHandler) Handle(_ context.Context, record slog.Record) error {
	line := record.Time.UTC().Format(time.RFC3339) + " " + (record.Level.String() + " ")[:5] + " " + record.Message
	record.AddAttrs(h.attributes...)
	for attribute := range record.Attrs {
		switch value := attribute.Value.String(); attribute.Key {
		case "object":
			line += " " + value
		case "reason", "error", "warning":
			line += ": " + value
		default:
			if value != "" {
				line += " [" + attribute.Key + " " + value + "]"
			}
		}
	}
	h.writing.Lock()
	defer h.writing.Unlock()
	_, err := io.WriteString(h.out, text.Printable(line)+"\n")
	return err
}
