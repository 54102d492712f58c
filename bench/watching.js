import { Informer } from '../dist/kube/informer.js';

export function watch(lab, { kube }, resource, namespace) {
  return lab.own(new Informer(kube, { resource, selection: { namespace }, view: (object) => object }));
}

/** Resolves with the seconds since `started`, once `holds`. */
export function when(informers, holds, started) {
  return new Promise((resolve) => {
    const look = () => {
      if (!holds()) return;
      for (const stop of stops) stop();
      resolve((Date.now() - started) / 1000);
    };
    const stops = informers.map((informer) => informer.subscribe(look));
    look();
  });
}
