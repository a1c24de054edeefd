package rendezvous

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/faults"
)

const (
	maxPMILine = 64 << 10
	// maxPMIValue keeps a whole put within the 1024 bytes that servers read as
	// one line, whatever they say that a value may hold.
	maxPMIValue = 640
	minPMIValue = 16
	minPMIKey   = 24
	// pmiCountRoom is kept in each value for the count of chunks, which leads the first.
	pmiCountRoom = 8
	maxPMIText   = 2 * MaxCard
)

var errPMIRefused = errors.New("refused")

// pmiClient speaks PMI-1 (Flux RFC 13): lines of key=value words, in lock step.
type pmiClient struct {
	conn      net.Conn
	lines     *bufio.Reader
	store     string
	chunkSize int
	// outOfStep is set when a reply is still owed.
	outOfStep bool
}

func newPMIClient(conn net.Conn) *pmiClient {
	return &pmiClient{conn: conn, lines: bufio.NewReaderSize(conn, maxPMILine)}
}

// during has calls fail once ctx ends, until the result is called.
func (p *pmiClient) during(ctx context.Context) (done func()) {
	_ = p.conn.SetDeadline(time.Time{})
	fired := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = p.conn.SetDeadline(time.Now())
		close(fired)
	})
	return func() {
		if !stop() {
			<-fired
		}
	}
}

func parsePMILine(line string) map[string]string {
	words := map[string]string{}
	for word := range strings.FieldsSeq(line) {
		if key, value, ok := strings.Cut(word, "="); ok {
			words[key] = value
		} else if message, begun := words["msg"]; begun {
			words["msg"] = message + " " + word // it alone may hold spaces
		}
	}
	return words
}

func (p *pmiClient) call(command, arguments, wantReply string) (map[string]string, error) {
	wasOutOfStep := p.outOfStep
	p.outOfStep = true
	if _, err := fmt.Fprintln(p.conn, strings.TrimSpace("cmd="+command+" "+arguments)); err != nil {
		return nil, fmt.Errorf("PMI %s: %w", command, err)
	}
	reply, err := p.read(command, wantReply)
	if err != nil {
		return nil, err
	}
	p.outOfStep = wasOutOfStep
	if code := reply["rc"]; strings.Trim(code, "+-0") != "" {
		return nil, fmt.Errorf("PMI %s: %w with code %s %s", command, errPMIRefused, code, reply["msg"])
	}
	return reply, nil
}

// read takes one line. Its errors never quote that, since a value may hold the secret.
func (p *pmiClient) read(command, wantReply string) (map[string]string, error) {
	line, err := p.lines.ReadSlice('\n')
	if err != nil {
		return nil, fmt.Errorf("PMI %s: %w", command, err)
	}
	reply := parsePMILine(string(line))
	if reply["cmd"] != wantReply {
		return nil, fmt.Errorf("PMI %s: the launcher answered %q", command, reply["cmd"])
	}
	return reply, nil
}

func (p *pmiClient) open() error {
	agreed, err := p.call("init", "pmi_version=1 pmi_subversion=1", "response_to_init")
	if err != nil && !errors.Is(err, errPMIRefused) {
		return fmt.Errorf("%w; a launcher closes PMI_FD once one program has used it", err)
	} else if err != nil {
		return err
	}
	if version := cmp.Or(agreed["pmi_version"], "1"); version != "1" {
		p.outOfStep = true // nothing more may be said
		return fmt.Errorf("the launcher speaks version %q of PMI, and Troupe only version 1", version)
	}
	maxes, err := p.call("get_maxes", "", "maxes")
	if err != nil {
		return err
	}
	// Both count C's closing NUL. One that doesn't parse is 0, and so too small.
	keyRoom, _ := strconv.Atoi(maxes["keylen_max"])
	valueRoom, _ := strconv.Atoi(maxes["vallen_max"])
	if keyRoom < minPMIKey || valueRoom < minPMIValue {
		return fmt.Errorf("PMI allows keys of %q bytes and values of %q, but %d and %d are needed",
			maxes["keylen_max"], maxes["vallen_max"], minPMIKey, minPMIValue)
	}
	p.chunkSize = min(valueRoom-1, maxPMIValue) - pmiCountRoom
	reply, err := p.call("get_my_kvsname", "", "my_kvsname")
	p.store = reply["kvsname"]
	return err
}

// put stores data as base64, since values hold no space or "=", in as many
// chunks as it takes. The first starts with their count and a dot.
func (p *pmiClient) put(key string, data []byte) error {
	text := base64.RawURLEncoding.EncodeToString(data)
	count := max(1, (len(text)+p.chunkSize-1)/p.chunkSize)
	for i := range count {
		value := text[i*p.chunkSize : min((i+1)*p.chunkSize, len(text))]
		if i == 0 {
			value = strconv.Itoa(count) + "." + value
		}
		if _, err := p.call("put", fmt.Sprintf("kvsname=%s key=%s-%d value=%s", p.store, key, i, value), "put_result"); err != nil {
			return err
		}
	}
	return nil
}

func (p *pmiClient) get(key string) ([]byte, error) {
	var text bytes.Buffer
	for i, count := 0, 1; i < count; i++ {
		reply, err := p.call("get", fmt.Sprintf("kvsname=%s key=%s-%d", p.store, key, i), "get_result")
		if err != nil {
			return nil, err
		}
		value := reply["value"]
		if i == 0 {
			var head string
			head, value, _ = strings.Cut(value, ".")
			count, _ = strconv.Atoi(head)
		}
		if text.WriteString(value); count < 1 || count > maxPMIText || text.Len() > maxPMIText {
			return nil, fmt.Errorf("%w: PMI's value for %s is not in Troupe's format", faults.ErrMismatch, key)
		}
	}
	return base64.RawURLEncoding.AppendDecode(nil, text.Bytes())
}

func (p *pmiClient) barrier() error {
	_, err := p.call("barrier_in", "", "barrier_out")
	return err
}

func (p *pmiClient) publish(name string) error {
	_, err := p.call("publish_name", "service="+name+"-"+p.store+" port=here", "publish_result")
	if errors.Is(err, errPMIRefused) {
		return nil // names only improve an error message
	}
	return err
}

func (p *pmiClient) isPublished(name string) (bool, error) {
	reply, err := p.call("lookup_name", "service="+name+"-"+p.store, "lookup_result")
	if errors.Is(err, errPMIRefused) {
		return false, nil
	}
	return reply["port"] != "", err // Slurm gives no code for a name that it lacks
}

func (p *pmiClient) finalize() error {
	_, err := p.call("finalize", "", "finalize_ack")
	return err
}
