package namesrv

import (
	"errors"
	"fmt"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/namesrv/controller"
)

// startController starts the controller that cfg may ask for inside a running server.
// If that fails, it stops the server.
func (s *Server) startController(cfg *conf.Namesrv, opts Options) (err error) {
	if !cfg.EnableController {
		return nil
	}
	s.controller, err = controller.Start(&cfg.Controller, controller.Options{
		Log: s.log, Listener: opts.ControllerListener, Dial: opts.Dial, Updating: &s.updating,
	})
	if err != nil {
		return errors.Join(fmt.Errorf("start the controller: %w", err), s.Close())
	}
	return nil
}

func (s *Server) closeController() error {
	if s.controller == nil {
		return nil
	}
	return s.controller.Close()
}
