package rendezvous

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
)

// The two rounds through PMI's store. Each is a put, a barrier and a get from every rank.
const (
	greetingRound = "troupe-g"
	cardRound     = "troupe-c"
)

type greeting struct {
	Terms    terms
	Host     string
	Networks []string
	ID       string // rank 0's is the job's
	Secret   []byte // rank 0's is the job's, and is sealed if the user gave a secret
	Check    []byte // derived from the user's secret and ID
}

type pmiCard struct {
	Card []byte
	Left bool
}

// pmiSession finalizes as soon as the cards are exchanged, since a launcher
// ends the whole job when a process exits before that, and Troupe's jobs are
// meant to survive an exit.
type pmiSession struct {
	seat
	earlier  int // starts that have used the store
	closing  context.Context
	shutDown context.CancelFunc

	mu       sync.Mutex
	client   *pmiClient // nil once finished
	owesCard bool
}

func (j *Job) startPMI(ctx context.Context, config Config, s seat) error {
	conn, err := s.connectPMI(ctx, config.Stack)
	if err != nil {
		return err
	}
	p := &pmiSession{seat: s, client: newPMIClient(conn)}
	p.closing, p.shutDown = context.WithCancel(context.Background())
	j.session = p
	if err := p.open(ctx); err != nil {
		return fmt.Errorf("%w: %w", cmp.Or(ctx.Err(), faults.ErrProcFailed), err)
	}
	j.Index, j.Size = p.index, p.size

	mine := greeting{Terms: newTerms(config, p.size), Host: j.Host, ID: newID()}
	for _, prefix := range ownNetworks() {
		mine.Networks = append(mine.Networks, prefix.String())
	}
	// The links never use the user's secret, which may be weak: a netmod may derive a certificate from their key.
	given := auth.Secrets{Current: s.secret}
	if len(s.secret) > 0 {
		mine.Check = auth.Derive(s.secret, "check", mine.ID)
	}
	switch {
	case p.index != 0:
	case len(s.secret) > 0:
		mine.Secret = sealJobSecret(given)
	default:
		mine.Secret = newSecret()
	}

	all, err := allgather(ctx, p, greetingRound, mine)
	if err != nil {
		return err
	}
	if err := p.check(all); err != nil {
		return err
	}
	if p.size == 1 {
		p.finish() // nobody exchanges cards in a job of one
		j.session = nil
	}
	p.owesCard = true

	j.ID, j.Secret = all[0].ID, all[0].Secret
	if len(s.secret) > 0 {
		if j.Secret, err = s.jobSecret(given, j.Secret); err != nil {
			return err
		}
	}
	if j.IP = cmp.Or(config.IP, advertisedAmong(all, j.Host), soleLinkLocal()); !j.IP.IsValid() {
		return errNoAddress
	}
	return nil
}

func (s seat) connectPMI(ctx context.Context, stack network.Stack) (net.Conn, error) {
	if s.pmiPort != "" {
		return dialPMI(ctx, stack, s.pmiPort)
	}
	return claimPMI(s.pmiFD)
}

func (p *pmiSession) open(ctx context.Context) (err error) {
	defer p.client.during(ctx)()
	if p.pmiPort == "" {
		return p.client.open()
	}
	if p.index, p.size, err = p.client.introduce(p.index); err != nil {
		return err
	}
	if err := p.client.open(); err != nil {
		return err
	}
	return p.skipEarlierStarts()
}

// key names what a rank puts in a round.
func (p *pmiSession) key(round string, index int) string {
	return fmt.Sprint(round, p.earlier, ".", index)
}

// check fails on every rank or on none.
func (p *pmiSession) check(all []greeting) error {
	for index, other := range all {
		if found := differences(0, all[0].Terms, index, other.Terms); found != "" {
			return errMismatch(found)
		}
		var want []byte
		if len(p.secret) > 0 {
			want = auth.Derive(p.secret, "check", other.ID)
		}
		if !hmac.Equal(other.Check, want) {
			return errMismatch(fmt.Sprintf("%s differs between ranks %d and %d", envSecret, min(p.index, index), max(p.index, index)))
		}
	}
	return nil
}

func advertisedAmong(all []greeting, host string) netip.Addr {
	networks := map[string][]netip.Prefix{}
	for _, each := range all {
		var prefixes []netip.Prefix
		for _, text := range each.Networks {
			if prefix, err := netip.ParsePrefix(text); err == nil {
				prefixes = append(prefixes, prefix)
			}
		}
		networks[each.Host] = prefixes
	}
	if len(networks) == 1 {
		return loopback
	}
	return chooseIP(host, networks)
}

func allgather[T any](ctx context.Context, p *pmiSession, round string, mine T) ([]T, error) {
	done := p.client.during(ctx)
	all, err := putAndGet(p, round, mine)
	done()
	switch {
	case err == nil:
		return all, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%w: %s: %w", faults.ErrProcFailed, p.whoIsMissing(round), ctx.Err())
	}
	return nil, fmt.Errorf("%w: %w", faults.ErrProcFailed, err)
}

func putAndGet[T any](p *pmiSession, round string, mine T) ([]T, error) {
	var encoded bytes.Buffer
	if err := auth.WriteMessage(&encoded, mine); err != nil {
		return nil, err
	}
	if err := p.client.put(p.key(round, p.index), encoded.Bytes()); err != nil {
		return nil, err
	}
	if p.hydra {
		if err := p.client.publish(p.key(round, p.index)); err != nil {
			return nil, err
		}
	}
	if err := p.client.barrier(); err != nil {
		return nil, err
	}
	all := make([]T, p.size)
	for index := range all {
		data, err := p.client.get(p.key(round, index))
		if err == nil {
			all[index], err = auth.ReadMessage[T](bytes.NewReader(data), len(data))
		}
		if err != nil {
			return nil, fmt.Errorf("rank %d passed PMI's barrier, but not as a Troupe process: %w", index, err)
		}
	}
	return all, nil
}

// whoIsMissing explains a barrier that never ended. PMI has no call for that,
// and a put shows only after the barrier. But hydra shows a published name at
// once, on every host, and answers look-ups from a process that is waiting.
func (p *pmiSession) whoIsMissing(round string) string {
	verb := "never arrived"
	if round == cardRound {
		verb = "arrived but never got ready"
	}
	var missing []int
	_ = p.client.conn.SetDeadline(time.Now().Add(lastWords))
	for index := 0; p.hydra && index < p.size; index++ {
		present, err := p.client.isPublished(p.key(round, index))
		if err != nil {
			missing = nil
			break
		}
		if !present {
			missing = append(missing, index)
		}
	}
	if len(missing) == 0 || len(missing) == p.size {
		return fmt.Sprintf("some of the %d ranks %s, and the launcher's PMI doesn't say which", p.size, verb)
	}
	return fmt.Sprintf("%s of %d %s", nameRanks(missing), p.size, verb)
}

func (p *pmiSession) exchange(ctx context.Context, card []byte) ([][]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.closing, cancel)()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.client == nil {
		return nil, fmt.Errorf("%w: the job was left during its start", faults.ErrClosed)
	}
	all, err := allgather(ctx, p, cardRound, pmiCard{Card: card})
	p.finish()
	if err != nil {
		return nil, err
	}
	cards := make([][]byte, len(all))
	for index, each := range all {
		if each.Left {
			return nil, fmt.Errorf("%w: rank %d left during the start", faults.ErrProcFailed, index)
		}
		cards[index] = each.Card
	}
	return cards, nil
}

func (p *pmiSession) close() error {
	p.shutDown()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.client == nil {
		return nil
	}
	if p.owesCard {
		// Release the others from the barrier. If they are slow, they still find the note.
		ctx, cancel := context.WithTimeout(context.Background(), lastWords)
		defer cancel()
		_, _ = allgather(ctx, p, cardRound, pmiCard{Left: true})
	}
	p.finish()
	return nil
}

// finish says goodbye, unless a reply is still owed: then the start has
// failed, and the launcher should end the ranks that held it up once this
// process exits. A goodbye that goes unanswered changes nothing for the job.
func (p *pmiSession) finish() {
	if !p.client.outOfStep {
		_ = p.client.conn.SetDeadline(time.Now().Add(flushTime))
		_ = p.client.finalize()
	}
	p.client.conn.Close()
	p.client = nil
}
