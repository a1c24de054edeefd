package callback

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type writerFunc func([]byte)

func (w writerFunc) Write(line []byte) (int, error) {
	w(line)
	return len(line), nil
}

func textLog(w io.Writer, limit int) *Log {
	return NewLog(slog.NewTextHandler(w, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == slog.LevelKey {
			return slog.Attr{}
		}
		return a
	}}), limit)
}

func gap(n int) string {
	return fmt.Sprintf("msg=\"log records were dropped, since the handler was too slow or failed\" dropped=%d\n", n)
}

func TestAFullLogKeepsItsOrderAndSaysWhatItDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got strings.Builder
		log := textLog(writerFunc(func(line []byte) {
			time.Sleep(time.Second)
			got.Write(line)
		}), 4)
		logger := log.Logger().With("a", 1).WithGroup("g")
		logger.Debug("unwanted")
		logger.Info("0")
		synctest.Wait()
		for range 100 {
			logger.Debug("unwanted")
		}
		for i := 1; i <= 7; i++ {
			logger.Info(fmt.Sprint(i), "b", 2)
		}
		log.Flush(time.Hour)
		logger.Info("8")
		log.Flush(time.Hour)
		if want := "msg=0 a=1\nmsg=1 a=1 g.b=2\nmsg=2 a=1 g.b=2\n" + gap(5) + "msg=8 a=1\n"; got.String() != want {
			t.Errorf("got\n%swant\n%s", &got, want)
		}
	})
}

func TestAHandlerThatFailsCostsOneRecord(t *testing.T) {
	for _, exit := range []func(){runtime.Goexit, func() { panic("on purpose") }} {
		synctest.Test(t, func(t *testing.T) {
			var got strings.Builder
			log := textLog(writerFunc(func(line []byte) {
				if bytes.Contains(line, []byte("bad")) {
					exit()
				}
				got.Write(line)
			}), 4)
			log.Logger().Info("bad")
			log.Logger().Info("good")
			log.Flush(time.Hour)
			if want := gap(1) + "msg=good\n"; got.String() != want {
				t.Errorf("got\n%swant\n%s", &got, want)
			}

			hopeless := textLog(writerFunc(func([]byte) { exit() }), 4)
			hopeless.Logger().Info("any")
			hopeless.Flush(time.Hour) // the record of the gap fails too, and must not cause another
		})
	}
}

func TestInsideSeesThroughADeepStack(t *testing.T) {
	var descend func(levels int) bool
	descend = func(levels int) bool {
		if levels == 0 {
			return Inside()
		}
		return descend(levels - 1)
	}
	for _, levels := range []int{0, 60, 64, 5000} {
		inside := false
		Run(func() { inside = descend(levels) })
		if !inside || descend(levels) {
			t.Errorf("%d levels down: Inside is %v within Run, and %v outside", levels, inside, descend(levels))
		}
	}
}
