// One recorded scene in 3D. It draws only when something has changed. Z is up, as in Genesis.

import * as THREE from "three";
import { OrbitControls } from "./vendor/three/OrbitControls.js";

const FIELD_OF_VIEW = 35;
const LINEAR = Array.from({ length: 256 }, (_, level) => (level / 255) ** 2.2);

function place(object, [x, y, z, w, i, j, k]) {
  object.position.set(x, y, z);
  object.quaternion.set(i, j, k, w);
}

function geometry(tensors, number) {
  const data = (name) => tensors[`mesh.${number}.${name}`].data;
  const colors = Float32Array.from(data("colors"), (level) => LINEAR[level]);
  const shape = new THREE.BufferGeometry()
    .setAttribute("position", new THREE.BufferAttribute(data("vertices"), 3))
    .setAttribute("color", new THREE.BufferAttribute(colors, 3))
    .setIndex(new THREE.BufferAttribute(data("faces"), 1));
  shape.computeVertexNormals();
  return shape;
}

function markerMesh({ shape, radius, color }) {
  const form =
    shape === "disc"
      ? new THREE.CircleGeometry(radius, 48).translate(0, 0, 0.002)
      : new THREE.SphereGeometry(radius, 32, 16);
  const material = new THREE.MeshLambertMaterial({ transparent: true, opacity: 0.5 });
  material.color.setRGB(...color, THREE.SRGBColorSpace);
  return new THREE.Mesh(form, Object.assign(material, { depthWrite: false }));
}

/** Lines one unit apart, which fade out towards the rim. */
function fadingGrid(radius = 16) {
  const [points, colors] = [[], []];
  for (let line = -radius; line <= radius; line++) {
    for (let at = -radius; at < radius; at++) {
      for (const [x, y] of [[line, at], [line, at + 1], [at, line], [at + 1, line]]) {
        points.push(x, y, 0);
        colors.push(0.25, 0.28, 0.35, 0.45 * Math.max(0, 1 - Math.hypot(x, y) / radius));
      }
    }
  }
  const shape = new THREE.BufferGeometry()
    .setAttribute("position", new THREE.Float32BufferAttribute(points, 3))
    .setAttribute("color", new THREE.Float32BufferAttribute(colors, 4));
  const looks = { vertexColors: true, transparent: true, depthWrite: false };
  return new THREE.LineSegments(shape, new THREE.LineBasicMaterial(looks));
}

export class Viewer {
  #links = new Map();
  #pending = 0;

  constructor(stage, { replay, tensors }) {
    Object.assign(this, { stage, replay, tensors, scene: new THREE.Scene() });
    this.renderer = new THREE.WebGLRenderer({ antialias: true, alpha: true });
    this.renderer.shadowMap.enabled = true;
    this.camera = new THREE.PerspectiveCamera(FIELD_OF_VIEW);
    this.camera.up.set(0, 0, 1);
    this.#addBodies();
    this.#addSurroundings();

    const canvas = stage.appendChild(this.renderer.domElement);
    Object.assign(canvas, { tabIndex: 0, role: "img" });
    canvas.ariaLabel = "The episode in 3D. Arrow keys orbit; + and - zoom.";
    canvas.onkeydown = (event) => this.#press(event);
    this.controls = new OrbitControls(this.camera, canvas);
    this.controls.addEventListener("change", () => this.#draw());
    new ResizeObserver(() => {
      this.renderer.setPixelRatio(Math.min(2, devicePixelRatio));
      this.renderer.setSize(stage.clientWidth, stage.clientHeight, false);
      this.camera.aspect = stage.clientWidth / stage.clientHeight;
      this.camera.updateProjectionMatrix();
      this.#draw();
    }).observe(stage);
  }

  /** Choose the episode, and aim the camera: at all of it, or after a robot that travels. */
  cue(episode) {
    this.episode = episode;
    const [first, whole] = [this.#bounds(0), new THREE.Box3()];
    this.centres = Array.from({ length: episode.steps }, (_, step) => {
      const bounds = this.#bounds(step);
      whole.union(bounds);
      return bounds.getCenter(new THREE.Vector3());
    });
    const size = (box) => box.getSize(new THREE.Vector3()).length();
    const body = Math.max(size(first), 0.4);
    this.follows = size(whole) > 4 * body;
    for (const marker of this.markers.flat()) whole.expandByObject(marker);
    // A robot's base is part of the picture, though it stands still.
    for (const link of this.#links.values()) {
      const box = new THREE.Box3().setFromObject(link);
      if (size(box) < 0.5 * body && whole.distanceToPoint(box.max) < 0.5 * body) whole.union(box);
    }

    // Look across the longer side of the motion.
    const { x, y } = whole.getSize(new THREE.Vector3());
    const direction = new THREE.Vector3(...(x >= y ? [0.45, -1, 0.4] : [1, -0.45, 0.4]));
    const framed = this.follows ? first.expandByScalar(0.12 * body + (body - size(first))) : whole;
    const distance = this.#aim(framed, direction.normalize());

    const half = 0.5 * distance;
    Object.assign(this.sun.shadow.camera, { left: -half, right: half, top: half, bottom: -half });
    this.sun.shadow.camera.updateProjectionMatrix();
    this.grid.scale.setScalar([0.1, 0.25, 0.5].find((cell) => cell > distance / 14) ?? 1);
    this.followed = this.controls.target.clone();
    this.controls.update();
  }

  pose(wanted) {
    const step = Math.min(wanted, this.episode.steps - 1);
    this.#arrange(step);
    if (this.follows) {
      // The mean over a moment keeps the camera from shaking with the gait.
      const reach = Math.round(0.25 / this.replay.dt);
      const nearby = this.centres.slice(Math.max(0, step - reach), step + reach + 1);
      const centre = nearby.reduce((sum, one) => sum.add(one), new THREE.Vector3());
      const shift = centre.divideScalar(nearby.length).clone().sub(this.followed);
      for (const point of [this.followed, this.controls.target, this.camera.position]) point.add(shift);
    }
    this.#draw();
  }

  /** Stand back along `direction` until every corner of the box is in view. */
  #aim(box, direction) {
    const { camera, controls, stage } = this;
    camera.position.copy(box.getCenter(controls.target)).add(direction);
    camera.lookAt(controls.target);
    const toView = camera.quaternion.clone().invert();
    const slope = 0.95 * Math.tan(THREE.MathUtils.degToRad(FIELD_OF_VIEW / 2));
    const half = box.getSize(new THREE.Vector3()).divideScalar(2);
    const distances = Array.from({ length: 8 }, (_, corner) => {
      const signs = new THREE.Vector3(...[1, 2, 4].map((bit) => (corner & bit ? 1 : -1)));
      const { x, y, z } = signs.multiply(half).applyQuaternion(toView);
      return z + Math.max((x * stage.clientHeight) / stage.clientWidth, y) / slope;
    });
    const distance = Math.max(0.2, ...distances);
    camera.position.copy(controls.target).addScaledVector(direction, distance);
    Object.assign(camera, { near: distance / 50, far: distance * 50 }).updateProjectionMatrix();
    return distance;
  }

  #addBodies() {
    const material = new THREE.MeshPhongMaterial({ vertexColors: true, side: THREE.DoubleSide });
    const shapes = [];
    for (const part of this.replay.parts) {
      const mesh = new THREE.Mesh((shapes[part.mesh] ??= geometry(this.tensors, part.mesh)), material);
      mesh.castShadow = true;
      place(mesh, [...part.pos, ...part.quat]);
      if (!this.#links.has(part.link)) this.#links.set(part.link, new THREE.Group());
      this.scene.add(this.#links.get(part.link).add(mesh));
    }
    this.markers = this.replay.markers.map((marker, number) => {
      const count = this.tensors[`typical.marker.${number}`].shape[1];
      return Array.from({ length: count }, () => markerMesh(marker));
    });
    for (const marker of this.markers.flat()) this.scene.add(marker);
  }

  #addSurroundings() {
    const sky = new THREE.HemisphereLight(0xffffff, 0x555a66, 1.5);
    sky.position.set(0, 0, 1);
    this.sun = Object.assign(new THREE.DirectionalLight(0xffffff, 1.5), { castShadow: true });
    this.sun.shadow.mapSize.set(1024, 1024);
    this.sun.shadow.radius = 3;
    this.grid = fadingGrid();
    const shade = new THREE.ShadowMaterial({ opacity: 0.18, depthWrite: false });
    this.ground = new THREE.Mesh(new THREE.PlaneGeometry(40, 40), shade);
    this.ground.receiveShadow = true;
    this.scene.add(sky, this.sun, this.sun.target, this.grid, this.ground);
  }

  #row(track, step, index) {
    const { shape, data } = this.tensors[`${this.episode.name}.${track}`];
    const start = (step * shape[1] + index) * shape[2];
    return data.subarray(start, start + shape[2]);
  }

  #arrange(step) {
    for (const [index, link] of this.#links) place(link, this.#row("poses", step, index));
    this.markers.forEach((meshes, number) => {
      meshes.forEach((mesh, n) => mesh.position.fromArray(this.#row(`marker.${number}`, step, n)));
    });
  }

  /** The box around the links that move, so that a rail or a table does not set the view. */
  #bounds(step) {
    this.#arrange(step);
    const moves = (index) => {
      const [start, end] = [0, this.episode.steps - 1].map((at) => this.#row("poses", at, index));
      return start.some((value, n) => Math.abs(value - end[n]) > 1e-6);
    };
    const all = [...this.#links.keys()];
    const shown = all.some(moves) ? all.filter(moves) : all;
    return shown.reduce((box, n) => box.expandByObject(this.#links.get(n)), new THREE.Box3());
  }

  #press(event) {
    const { controls } = this;
    const action = {
      ArrowLeft: () => controls.rotateLeft(0.2),
      ArrowRight: () => controls.rotateLeft(-0.2),
      ArrowUp: () => controls.rotateUp(0.15),
      ArrowDown: () => controls.rotateUp(-0.15),
      "+": () => controls.dollyIn(0.85),
      "-": () => controls.dollyOut(0.85),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  #draw() {
    this.#pending ||= requestAnimationFrame(() => {
      this.#pending = 0;
      const { target } = this.controls;
      // The ground moves along by whole cells, so it never runs out.
      const snap = (x) => this.grid.scale.x * Math.round(x / this.grid.scale.x);
      this.grid.position.set(snap(target.x), snap(target.y), this.replay.floor ?? 0);
      this.ground.position.copy(this.grid.position);
      this.sun.target.position.copy(target);
      this.sun.position.set(3, -5, 20).add(target);
      this.renderer.render(this.scene, this.camera);
    });
  }
}
