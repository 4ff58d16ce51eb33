package suite

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

// Missing returns an error unless each sent message was received at least once.
func Missing(sent []Sent, received []driver.Received) error {
	came := map[string]bool{}
	for _, r := range received {
		came[string(r.Body)] = true
	}
	missing := slices.DeleteFunc(slices.Clone(sent), func(s Sent) bool { return came[string(s.Body)] })
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d messages are missing, such as %.60q with the receipt %+v",
		len(missing), len(sent), missing[0].Body, missing[0].Receipt)
}

// Same fails the scenario unless the received messages are the sent ones, in
// any order: each once, unchanged, and from where its receipt says.
func (t *T) Same(sent []Sent, received []driver.Received) {
	t.must(same(sent, received), "wrong delivery")
}

func same(sent []Sent, received []driver.Received) error {
	if err := Missing(sent, received); err != nil {
		return err
	}
	due := map[string]Sent{}
	for _, s := range sent {
		due[string(s.Body)] = s
	}
	if len(due) < len(sent) {
		return errors.New("the scenario sent two messages with one body")
	}
	for _, r := range received {
		s, ok := due[string(r.Body)]
		if !ok {
			return fmt.Errorf("%.60q from %+v came twice, or should not have come", r.Body, r.Receipt)
		}
		delete(due, string(r.Body))
		if err := s.matches(r); err != nil {
			return fmt.Errorf("%.60q: %w", r.Body, err)
		}
	}
	return nil
}

func (s Sent) matches(r driver.Received) error {
	var errs []error
	check := func(what string, want, got any) {
		if want, got := fmt.Sprintf("%#v", want), fmt.Sprintf("%#v", got); want != got {
			errs = append(errs, fmt.Errorf("its %s is %s, not %s", what, got, want))
		}
	}
	check("topic", s.Topic, r.Topic)
	check("tag", s.Tag, r.Tag)
	if len(s.Keys)+len(r.Keys) > 0 {
		check("list of keys", s.Keys, r.Keys)
	}
	for name, value := range s.Properties {
		check("property "+name, value, r.Properties[name])
	}
	if s.ID != "" {
		check("id", s.ID, r.ID)
	}
	if s.OffsetID != "" {
		check("offset id", s.OffsetID, r.OffsetID)
		// A look-up does not tell which broker answered.
		r.Queue.Broker = cmp.Or(r.Queue.Broker, s.Queue.Broker)
		check("queue", s.Queue, r.Queue)
		check("offset", s.Offset, r.Offset)
	}
	return errors.Join(errs...)
}
